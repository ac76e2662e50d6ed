// The shop in Node: rows from pg with camelCase names, as plain JSON. A text marks a missing row.
// ../shop/applications.py describes its arguments, its input and its output.
"use strict";
const { createInterface } = require("node:readline");
const Redis = require("ioredis");
const { Client } = require("pg");

const NO_ROW = "__NULL__";
const redis = new Redis(process.argv[2]);
const database = new Client(process.argv[3]);
const counts = { hits: 0, misses: 0, errors: 0 };

const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

async function select(sql, ...parameters) {
  const { rows } = await database.query(sql, parameters);
  return rows.map((row) => Object.fromEntries(Object.entries(row).map(([name, cell]) => [camelCase(name), cell])));
}

async function cached(key, load) {
  let text = await redis.get(`shop:${key}`);
  counts[text === null ? "misses" : "hits"]++;
  if (text === null) {
    text = JSON.stringify(await load()) ?? NO_ROW;
    await redis.set(`shop:${key}`, text, "EX", text === NO_ROW ? 60 : 3600);
  }
  return text === NO_ROW ? null : JSON.parse(text);
}

// Money stays a string, so that no cent is rounded.
const cents = (price) => Number(price.replace(".", ""));
const dayAndTime = (moment) => moment.match(/^(.{10})T(.{12})Z$/).slice(1);

const pages = {
  async product(id) {
    const product = await cached(`product:${id}`, async () => (await select(
      "SELECT id, name, unit_price, in_stock, description, discontinued_at, updated_at FROM products WHERE id = $1", id))[0]);
    return product === null ? "404" : [
      product.id + 1, product.name.toUpperCase(), cents(product.unitPrice), product.inStock === true,
      product.description === null ? 0 : product.description.length, dayAndTime(product.updatedAt),
      product.discontinuedAt === null ? null : dayAndTime(product.discontinuedAt)];
  },
  async stock(warehouse, id) {
    const level = await cached(`stock:${warehouse}:${id}`, async () => (await select(
      "SELECT * FROM stock_levels WHERE warehouse = $1 AND product_id = $2", warehouse, id))[0]);
    return level === null ? "404"
      : [level.warehouse.toUpperCase(), level.productId + 1, level.quantity + 1, dayAndTime(level.countedOn)];
  },
  async reviews(id) {
    const reviews = await cached(`reviews:${id}`, () => select(
      "SELECT id, product_id, stars, body, written_at FROM reviews WHERE product_id = $1 ORDER BY id", id));
    return reviews.map((review) => [review.id.padStart(8, "0"), review.productId + 1, "*".repeat(review.stars),
      review.body === null ? "" : review.body.toUpperCase(), dayAndTime(review.writtenAt)]);
  },
  async offer(id) {
    const offer = await cached(`offer:${id}`, async () => {
      const [product] = await select("SELECT * FROM products WHERE id = $1", id);
      return { id: product.id, name: product.name, grossPrice: (product.unitPrice * 1.2).toFixed(2) };
    });
    return [offer.name.toUpperCase(), cents(offer.grossPrice)];
  },
};

async function main() {
  await database.connect();
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...parameters] = line.split("/");
    const page = await pages[name](...parameters).catch((error) => {
      counts.errors++;
      return `500 ${error}`;
    });
    console.log(JSON.stringify({ page, ...counts }));
  }
  await Promise.all([database.end(), redis.quit()]);
}

main();
