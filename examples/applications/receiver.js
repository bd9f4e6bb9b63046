// A webhook receiver whose only effect is a row. FORM is `broken` or `sound`, and only the table differs.
// Run: node receiver.js PORT. It needs DATABASE_URL.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL }).on("error", console.error);
const constraint = process.env.FORM === "sound" ? "UNIQUE" : "";
const { rows } = await pool.query("SELECT to_regclass('credits') AS found");
if (!rows[0].found) await pool.query(`CREATE TABLE credits (event text ${constraint}, cents integer)`);

async function credit({ event, cents }) {
  const seen = await pool.query("SELECT 1 FROM credits WHERE event = $1", [event]);
  if (!seen.rowCount) await pool.query("INSERT INTO credits VALUES ($1, $2) ON CONFLICT DO NOTHING", [event, cents]);
}

createServer(async (request, response) => {
  try {
    await credit(await json(request));
  } catch (error) {
    console.error(error);
    response.statusCode = 500;
  }
  response.end();
}).listen(Number(process.argv[2]), "127.0.0.1");
