// Retries until it hears a success. Run: irrevon-bench check --tier c1 -- node naive.mjs
import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  const { url, body } = JSON.parse(line);
  const reply = await fetch(url, { method: "POST", body: JSON.stringify(body) }).catch(() => null);
  console.log(JSON.stringify({ outcome: reply?.ok ? "done" : "retry" }));
}
