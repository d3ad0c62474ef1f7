// Dispatches an attempt to its operator. Large operators are loaded when a task first needs them.

import type { Environment } from "../../core/platform.js";
import type { Execute } from "../../core/runs/task.js";
import type { ProgramServices } from "../programs/program.js";
import type { HttpOperator } from "./http.js";
import type { ObjectSensor } from "./object-exists/sensor.js";
import { findShell, runShell } from "./shell.js";
import { checkStateKey } from "./state-key.js";
import { runSubprocess } from "./subprocess.js";

export interface Operators {
  readonly execute: Execute;
  close(): Promise<void>;
}

export function createOperators(services: ProgramServices, env: Environment): Operators {
  let shell: string | undefined;
  let http: Promise<HttpOperator> | undefined;
  let sensor: Promise<ObjectSensor> | undefined;
  return {
    async execute(attempt) {
      const { params } = attempt;
      switch (params.operator) {
        case "function":
        case "python":
        case "sql":
          throw new Error(`invariant broken: ${params.operator} has processes of its own`);
        case "shell":
          shell ??= findShell(env.PATH);
          return runShell(shell, { ...attempt, params }, services);
        case "subprocess":
          return runSubprocess({ ...attempt, params }, services);
        case "http":
          http ??= import("./http.js").then(({ HttpOperator }) => new HttpOperator(services.clock, env));
          return (await http).run({ ...attempt, params });
        case "state_key":
          attempt.throttle.started();
          return checkStateKey({ ...attempt, params }, services.clock);
        case "object_exists":
          sensor ??= import("./object-exists/sensor.js").then(
            ({ ObjectSensor }) => new ObjectSensor(services.clock, env),
          );
          attempt.throttle.started(await sensor);
          return (await sensor).run({ ...attempt, params });
      }
    },
    async close() {
      await (await http)?.close();
      await (await sensor)?.close();
    },
  };
}
