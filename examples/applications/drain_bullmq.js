// Waits until a BullMQ queue on REDIS_URL has no job that is still to finish. Run: node drain_bullmq.js QUEUE
import { setTimeout } from "node:timers/promises";
import { Queue } from "bullmq";
import Redis from "ioredis";

const connection = new Redis(process.env.REDIS_URL);
const queue = new Queue(process.argv[2], { connection, skipMetasUpdate: true });
while (await queue.getJobCountByTypes("waiting", "prioritized", "delayed", "active", "waiting-children")) {
  await setTimeout(50);
}
connection.disconnect();
