// An application that runs the steps on its standard input, and prints the answer to each.
"use strict";
const { readFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const { join } = require("node:path");
const { Client } = require("pg");

const [redisUrl, postgresUrl] = process.argv.slice(2);
const database = new Client(postgresUrl);

async function withKeyv({ version, namespace, factory }, action) {
  const load = createRequire(join(__dirname, `keyv${version}`, "package.json"));
  const [Keyv, KeyvRedis] = ["keyv", "@keyv/redis"].map((name) => load(name).default ?? load(name));
  const options = namespace ? { namespace } : {};
  const keyv = factory
    ? load("@keyv/redis").createKeyv(redisUrl, options)
    : new Keyv({ store: new KeyvRedis(redisUrl), ...options });
  keyv.on("error", (error) => { throw error; });
  try {
    return await action(keyv);
  } finally {
    await keyv.disconnect();
  }
}

// Tells a Buffer from an object that only looks like one, and a miss from null.
function describe(value) {
  return JSON.stringify(value, function (name, shown) {
    return Buffer.isBuffer(this[name]) ? `Buffer ${this[name].toString("hex")}` : shown;
  }) ?? "miss";
}

const rowsOf = async (step) => (await database.query(step.sql)).rows;
const actions = {
  stringify: async (step) => (await rowsOf(step)).map((row) => JSON.stringify(row)),
  query: async (step) => (await rowsOf(step)).map(describe),
  get: (step) => withKeyv(step, async (keyv) =>
    (await Promise.all(step.keys.map((key) => keyv.get(key)))).map(describe)),
  set: (step) => withKeyv(step, async (keyv) => {
    const rows = await rowsOf(step);
    return Promise.all(step.keys.map((key, i) => keyv.set(key, rows[i] ?? null, step.ttl)));
  }),
};

async function main() {
  await database.connect();
  const answers = [];
  for (const step of JSON.parse(readFileSync(0, "utf8"))) answers.push(await actions[step.do](step));
  await database.end();
  console.log(JSON.stringify(answers));
}

main();
