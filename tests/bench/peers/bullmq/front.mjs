// BullMQ's HTTP front. On every queue but vip, a POST adds one job and replies with its result.
// POST /vip adds a job for each record of a list; GET /vip counts those that are done.
import { createServer } from "node:http";
import { Queue, QueueEvents } from "bullmq";

// Node's default of 511 is too few when 512 connections open at once.
const BACKLOG = 4096;
const connection = { host: "127.0.0.1", port: Number(process.env.REDIS_PORT) };
const name = process.env.QUEUE;
const queue = new Queue(name, { connection });
queue.setMaxListeners(0); // waitUntilFinished adds one listener for each waiting request
const events = name === "vip" ? undefined : new QueueEvents(name, { connection });
await Promise.all([queue.waitUntilReady(), events?.waitUntilReady()]);

async function answer(method, body) {
  if (events) {
    const job = await queue.add(name, { event: JSON.parse(body), step: 0 });
    return job.waitUntilFinished(events);
  }
  if (method === "POST") {
    const job = (event) => ({ name, data: { event, step: 0 }, opts: { jobId: event.trade_id } });
    await queue.addBulk(JSON.parse(body).map(job));
  }
  return queue.getCompletedCount();
}

function reply(response, status, value) {
  const body = JSON.stringify(value);
  response.writeHead(status, {
    "content-type": "application/json",
    "content-length": Buffer.byteLength(body),
  });
  response.end(body);
}

createServer((request, response) => {
  let body = "";
  request.setEncoding("utf8");
  request.on("data", (chunk) => (body += chunk));
  request.on("end", () =>
    answer(request.method, body).then(
      (value) => reply(response, 200, value),
      (error) => reply(response, 500, { error: error.message }),
    ),
  );
}).listen(Number(process.env.PORT), "127.0.0.1", BACKLOG);
