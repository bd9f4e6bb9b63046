// A BullMQ job that charges an order. FORM is `broken` or `sound`. It needs REDIS_URL and PAY_URL.
// Run: node charges_bullmq.js work [STALL_MS], or node charges_bullmq.js add ORDER
import { Queue, Worker } from "bullmq";
import Redis from "ioredis";

const [action, argument] = process.argv.slice(2);
const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });

async function charge({ data }) {
  const headers = process.env.FORM === "sound" ? { "Idempotency-Key": data.order } : {};
  const reply = await fetch(`${process.env.PAY_URL}/charges`, { method: "POST", headers, body: JSON.stringify(data) });
  if (!reply.ok) throw new Error(`the charge got ${reply.status}`);
  await reply.json();
}

if (action === "work") {
  // A dead worker's job comes back after one or two of these. The default is 30 s.
  const stall = argument ? { lockDuration: Number(argument), stalledInterval: Number(argument) } : {};
  new Worker("charges", charge, { connection, ...stall }).on("error", console.error);
} else {
  await new Queue("charges", { connection }).add("charge", { order: argument }, { attempts: 5 });
  connection.disconnect();
}
