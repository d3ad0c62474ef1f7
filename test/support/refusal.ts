// Helpers for tests in which a command is made to fail.
import { expect } from "vitest";

/** Expects that a command or a daemon failed cleanly, with this message and no stack trace. */
export function expectRefusal({ exit, stdout, stderr }, message, label) {
  expect(stderr, label).toMatch(message);
  expect(stdout + stderr, label).not.toMatch(/has a bug|(\n|\\n) +at .*:\d+/);
  expect(exit, label).toBe(1);
}

/** Returns the nodes that `run` has reported as succeeded. */
export const acknowledged = ({ stdout }) => Array.from(stdout.matchAll(/(\w+): succeeded/g), (match) => match[1]);
