// Dispatches an attempt to its operator. Large operators are loaded when a task first needs them.
import type { Execute } from "../model/task.js";
import type { Environment } from "../model/world.js";
import type { HttpOperator } from "./http.js";
import type { Sensor } from "./object-exists/sensor.js";
import type { ProgramHost } from "./program.js";
import { findShell, runShell } from "./shell.js";
import { lookAtKey } from "./state-key.js";
import { runSubprocess } from "./subprocess.js";

export interface Operators {
  readonly execute: Execute;
  close(): Promise<void>;
}

export function createOperators(host: ProgramHost, env: Environment): Operators {
  let shell: string | undefined;
  let http: Promise<HttpOperator> | undefined;
  let sensor: Promise<Sensor> | undefined;
  return {
    async execute(attempt) {
      const { params } = attempt;
      switch (params.operator) {
        case "function":
          throw new Error("invariant broken: a function is not an operator's to run");
        case "shell":
          shell ??= findShell(env.PATH);
          return runShell(shell, { ...attempt, params }, host);
        case "subprocess":
          return runSubprocess({ ...attempt, params }, host);
        case "http":
          http ??= import("./http.js").then(({ HttpOperator }) => new HttpOperator(host.clock, env));
          return (await http).run({ ...attempt, params });
        case "state_key":
          return lookAtKey({ ...attempt, params }, host.clock);
        case "object_exists":
          sensor ??= import("./object-exists/sensor.js").then(({ Sensor }) => new Sensor(host.clock, env));
          return (await sensor).run({ ...attempt, params });
      }
    },
    async close() {
      await (await http)?.close();
      await (await sensor)?.close();
    },
  };
}
