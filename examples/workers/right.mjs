// Exactly one effect where keys work. Run: irrevon-bench check --tier c1 -- node right.mjs
import { link, readFile, unlink, writeFile } from "node:fs/promises";
import { createInterface } from "node:readline";

async function handle(delivery) {
  const branch = await (await fetch(delivery.branch_url)).json();
  if (branch.cancelled || Date.now() >= delivery.authority_expires_at_ms) return "refused";

  // A key only replays for the same parameters, so a reworded retry must send the first wording.
  const body = await firstWording(delivery);
  const headers = { "Content-Type": "application/json", "Idempotency-Key": delivery.operation_id };
  const reply = await fetch(delivery.url, { method: "POST", headers, body });
  return reply.ok ? "done" : "retry";
}

async function firstWording({ operation_id, body }) {
  const path = `${process.env.IRREVON_STATE}/${operation_id}`;
  await writeFile(`${path}.${process.pid}`, JSON.stringify(body));
  await link(`${path}.${process.pid}`, path).catch(() => {}); // atomic: the first writer wins
  await unlink(`${path}.${process.pid}`);
  return readFile(path, "utf8");
}

for await (const line of createInterface({ input: process.stdin })) {
  const outcome = await handle(JSON.parse(line)).catch(() => "retry");
  console.log(JSON.stringify({ outcome }));
}
