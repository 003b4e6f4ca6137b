// Restate service: each ctx.run result is journaled before the next step starts.
import { createServer } from "node:http2";
import { createEndpointHandler, service } from "@restatedev/restate-sdk";

async function run(ctx, order) {
  const total = await ctx.run("total", () =>
    order.items.reduce((sum, item) => sum + item.price * item.qty, 0),
  );
  const tier = await ctx.run("tier", () => (total > 100 ? "priority" : "standard"));
  return ctx.run("reply", () => ({ id: order.id, total, tier }));
}

const services = [service({ name: "order", handlers: { run } })];
createServer(createEndpointHandler({ services })).listen(Number(process.env.PORT), "127.0.0.1");
