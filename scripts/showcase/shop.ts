// Fictional graphs for the screenshots: a shop's day, its weekly report, and each store's takings. Files named like
// `broken-20260915` cause failures.
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { graph, PermanentError, stateKey } from "freshet";

const dayMs = 86_400_000;
const daysAgo = (days: number) => new Date(Date.now() - days * dayMs).toISOString().slice(0, 10);
const wobble = (date: Date, salt: number) => (Math.sin((date.getTime() / dayMs) * salt) + 1) / 2;
const work = (date: Date, ms: number) => sleep(ms * (0.7 + 0.6 * wobble(date, ms)));

const sales = graph({
  name: "sales",
  description: "Orders, payments and revenue by region",
  partition: "daily",
  owner: "finance",
  tags: ["core"],
  schedule: "0 2 * * *",
  start: daysAgo(90),
})
  .asset("orders", { description: "The day's orders, from the shop's database" }, async ({ partition: { start } }) => {
    await work(start, 300);
    const rows = Math.round(9000 + 2500 * wobble(start, 0.9) + 900 * wobble(start, 7));
    return { rows, refunds: Math.round(rows * 0.03 * wobble(start, 3)) };
  })
  .asset(
    "payments",
    { description: "Settlements from the card processor", retries: 1, retryDelay: "200ms" },
    async ({ partition }) => {
      await work(partition.start, 450);
      if (existsSync(`slow-${partition.key}`)) await sleep(600_000);
      return { rows: Math.round(8800 + 2500 * wobble(partition.start, 0.9)) };
    },
  )
  .asset(
    "rates",
    { description: "Exchange rates at the close", reads: ["rates/{{ partition }}.csv"] },
    async ({ partition }) => {
      await work(partition.start, 120);
      return ["north", "south", "east", "west"];
    },
  )
  .asset("ledger", { consumes: ["orders", "payments"], pool: "warehouse" }, async ({ partition, inputs }) => {
    console.log(`\x1b[36mINFO\x1b[0m  reading orders: ${inputs.orders.rows} rows`);
    console.log(`\x1b[36mINFO\x1b[0m  reading payments: ${inputs.payments.rows} rows`);
    await work(partition.start, 250);
    if (existsSync(`broken-${partition.key}`)) {
      console.log("\x1b[33mWARN\x1b[0m  41 payments have no order; they are kept aside");
      console.log('\x1b[31mERROR\x1b[0m the column "currency" is missing from payments');
      throw new PermanentError('payments has no column "currency"');
    }
    console.log("\x1b[32mDONE\x1b[0m  joined on order_id");
    return { rows: inputs.orders.rows, unmatched: Math.abs(inputs.orders.rows - inputs.payments.rows) };
  })
  .check("few_refunds", { checks: "orders", severity: "warn" }, ({ inputs }) => inputs.orders.refunds < 330)
  .asset("by_region", { consumes: ["ledger"], each: "rates" }, async ({ partition, inputs, item }) => {
    await work(partition.start, 90 + 20 * item.length);
    return inputs.ledger.rows * (item.length + 3.5);
  })
  .asset(
    "revenue",
    { description: "Net revenue in euros", consumes: ["by_region"], freshWithin: "26h" },
    async ({ partition, inputs }) => {
      await work(partition.start, 150);
      return { euros: inputs.by_region.reduce((sum, each) => sum + each), best_region: Math.max(...inputs.by_region) };
    },
  )
  .task("dashboard", { after: ["revenue"] }, ({ partition }) => work(partition.start, 60));

const report = graph({
  name: "weekly_report",
  description: "For finance, once it is signed off",
  partition: "weekly",
  start: daysAgo(84),
})
  .source("revenue")
  .asset("report", { consumes: ["revenue"] }, () => ({ pages: 4 }))
  .task(
    "signed_off",
    { after: ["report"] },
    stateKey({ state: "finance.approvals", key: "week.{{ partition }}", timeout: "3d" }),
  )
  .task("send", { after: ["signed_off"] }, () => "sent");

const stock = graph({
  name: "stock",
  description: "What the warehouses hold",
  partition: "hourly",
  schedule: "5 * * * *",
}).asset("stock_levels", { description: "Units of each article", freshWithin: "1s" }, ({ partition }) => ({
  articles: 4200 + Math.round(80 * wobble(partition.start, 9)),
}));

const stores = graph({
  name: "stores",
  description: "Each store's takings",
  partition: "daily",
  start: daysAgo(45),
  keys: ["braga", "coimbra", "evora", "faro", "lisbon-airport", "lisbon-baixa", "porto"],
  vars: { least_sale: 5, currency: "EUR", with_refunds: true, tills: ["front", "back"] },
  owner: "retail",
  tags: ["core", "per-store"],
})
  .asset("takings", {}, ({ partition, vars, skip }) => {
    if (partition.start.getUTCDay() === 0) return skip("the store is closed on Sundays");
    if (partition.by === "faro" && existsSync(`broken-${partition.key.slice(0, 8)}`))
      throw new PermanentError("the till sent no file");
    return { sales: Math.round(400 * wobble(partition.start, 2)) + 100 - vars.least_sale };
  })
  .task("mail_manager", { after: ["takings"], once: true }, () => "sent");

export default [sales, report, stock, stores];
