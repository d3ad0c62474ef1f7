// A project whose store is on a small disk of its own: a tmpfs, in a mount namespace that only its programs share.
import { spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { expect } from "vitest";
import { Project, until } from "./project.js";

const unshared = ["--user", "--map-root-user", "--mount"];

/** Whether this machine lets a test mount a tmpfs in a namespace of its own. */
export const canMount = spawnSync("unshare", [...unshared, "mount", "-t", "tmpfs", "tmpfs", "/mnt"]).status === 0;

export class OnVolume extends Project {
  store = this.path("volume/store");
  /** The test's own process cannot see the volume, so each command gets one that can. */
  freshet = (line, options) => this.start(line, options).ended;
  #holder;

  async mount(size) {
    mkdirSync(this.path("volume"));
    const script = `mount -t tmpfs -o size=${size} tmpfs volume && echo mounted && exec cat`;
    const holder = this.spawn("unshare", [...unshared, "sh", "-c", script]);
    await until(() => holder.stdout === "mounted\n");
    this.#holder = holder.child.pid;
    this.env.FRESHET_STORE = this.store;
    return this;
  }

  spawn(program, args, options) {
    if (!this.#holder) return super.spawn(program, args, options);
    const entering = [`--target=${this.#holder}`, "--user", "--mount", "--preserve-credentials"];
    return super.spawn(
      "nsenter",
      [...entering, "sh", "-c", 'cd "$0" && exec "$@"', this.dir, program, ...args],
      options,
    );
  }

  async shell(script) {
    expect(await this.spawn("sh", ["-c", script]).ended).toMatchObject({ exit: 0 });
  }

  fill = () => this.shell("! cat /dev/zero >> volume/filler");
  remount = (options) => this.shell(`mount -o remount,${options} tmpfs volume`);
}
