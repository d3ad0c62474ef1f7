import { expect, test } from "vitest";
import { Script } from "../support/project.js";
import { hasStrace } from "../support/strace.js";

test.runIf(hasStrace)(
  "what a function's program wrote is in its log, though the worker reads its result first",
  async () => {
    const project = new Script(`import { execSync } from "node:child_process";
    const step = async () => {
      await sleep(700);
      console.log("first");
      await sleep(20);
      execSync("echo from a program", { stdio: "inherit" });
    };
    export default graph({ name: "g" }).task("a", step).task("b", { after: ["a"] }, step);`);
    // A task ends between the worker's poll, which finds only its first line, and the read that follows.
    const flags = "-o /dev/null -e trace=epoll_pwait -e inject=epoll_pwait:delay_exit=100000";
    const { exit, stderr } = await project.spawn("strace", `${flags} freshet run graph.ts`.split(" ")).ended;
    const log = "first\nfrom a program\n";
    expect([exit, stderr, await project.log("a"), await project.log("b")]).toEqual([0, "", log, log]);
  },
);
