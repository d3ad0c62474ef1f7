// Starts a daemon and a worker, and ends them once the store's run has finished. The last argument is freshet's file.
import { serve } from "../../serve.mjs";

const start = (line) => serve(process.execPath, [process.argv.at(-1), ...line.split(" ")]);
const [worker, daemon] = [start("worker --concurrency 100"), start("daemon --no-worker")];
await daemon.says("run_settled");
await Promise.all([worker.stop(), daemon.stop()]);
