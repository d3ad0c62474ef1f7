import { expect } from "vitest";

/** A command or a daemon that ended in order, with this message and no stack trace. */
export function expectRefusal({ exit, stdout, stderr }, message, label) {
  expect(stderr, label).toMatch(message);
  expect(stdout + stderr, label).not.toMatch(/has a bug|(\n|\\n) +at .*:\d+/);
  expect(exit, label).toBe(1);
}

/** The nodes that `run` has told its user are made. */
export const acknowledged = ({ stdout }) => Array.from(stdout.matchAll(/(\w+): succeeded/g), (match) => match[1]);
