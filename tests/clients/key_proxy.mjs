// Adds FLUMEN_API_KEY to each request and passes it to FLUMEN_URL, Host and Origin as they came.
// It listens on loopback, on the port that is its argument.

import { createServer, request } from "node:http";

const { hostname, port } = new URL(process.env.FLUMEN_URL);
const authorization = `Bearer ${process.env.FLUMEN_API_KEY}`;

createServer((incoming, outgoing) => {
  const { method, url: path } = incoming;
  const headers = { ...incoming.headers, authorization };
  const forwarded = request({ hostname, port, method, path, headers }, (reply) => {
    reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
  });
  incoming.pipe(forwarded.on("error", (error) => outgoing.destroy(error)));
}).listen(Number(process.argv[2]), "127.0.0.1");
