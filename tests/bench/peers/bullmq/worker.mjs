// BullMQ's twins of the three workflows. Each saves its progress in the job, so that a retry
// resumes at the next step. "order-one-save" is the exception.
import { Agent, request } from "node:http";
import { Worker } from "bullmq";
import { Redis } from "ioredis";

const connection = { host: "127.0.0.1", port: Number(process.env.REDIS_PORT) };

function inSteps(steps) {
  return async (job) => {
    for (let step = job.data.step; step < steps.length; step++) {
      await job.updateData({ ...job.data, ...(await steps[step](job.data, job)), step: step + 1 });
    }
    return job.data.reply;
  };
}

const ORDER_STEPS = [
  ({ event }) => ({ total: event.items.reduce((sum, item) => sum + item.price * item.qty, 0) }),
  ({ total }) => ({ tier: total > 100 ? "priority" : "standard" }),
  ({ event, total, tier }) => ({ reply: { id: event.id, total, tier } }),
];

const order = () => inSteps(ORDER_STEPS);

// These steps have no effects, so a retry may repeat them. The only save is the one that completes the job.
const orderWithOneSave = () => async (job) =>
  ORDER_STEPS.reduce((data, step) => ({ ...data, ...step(data) }), job.data).reply;

// node:http with kept connections costs far less CPU than fetch.
function calls() {
  const agent = new Agent({ keepAlive: true });
  const post = (id, key) =>
    new Promise((resolve, reject) => {
      const headers = { "content-type": "application/json", "idempotency-key": key };
      const url = `${process.env.RECEIVER}?id=${encodeURIComponent(id)}`;
      request(url, { method: "POST", agent, headers }, (response) => {
        let body = "";
        response.setEncoding("utf8");
        response.on("data", (chunk) => (body += chunk));
        response.on("end", () => resolve(JSON.parse(body)));
      })
        .on("error", reject)
        .end(JSON.stringify({ id }));
    });
  const call = async ({ event, reply, step }, job) => ({
    reply: await post((reply ?? event).id, `${job.id}.${step}`),
  });
  return inSteps([call, call, call]);
}

// The decision is saved before the payment, and a marker makes the payment happen once.
function vip() {
  const members = new Redis({ ...connection, enableAutoPipelining: true });
  members.defineCommand("payOnce", {
    numberOfKeys: 2,
    lua: `if redis.call('SET', KEYS[2], 1, 'NX', 'EX', 60) then redis.call('HINCRBY', KEYS[1], 'xp', 10) end
          return redis.call('HGET', KEYS[1], 'xp')`,
  });
  return async (job) => {
    const member = `member:${job.data.event.email}`;
    if (job.data.step === 0) {
      const xp = Number(await members.hget(member, "xp"));
      if (xp <= 100) return { value: xp };
      await job.updateData({ ...job.data, xp, step: 1 });
    }
    return { value: Number(await members.payOnce(member, `paid:${job.id}`)) };
  };
}

const name = process.env.QUEUE;
const processor = { order, "order-one-save": orderWithOneSave, calls, vip }[name]();
// The worker was slower with ioredis auto-pipelining, so that stays off.
new Worker(name, processor, { connection, concurrency: Number(process.env.CONCURRENCY) }).on("error", console.error);
