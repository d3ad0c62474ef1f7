// Builds deploy/Dockerfile with podman and runs it, with no network. The base image is made here with debootstrap,
// since not every machine can reach a registry of images. That needs root.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { installWithApt } from "../../scripts/apt.mjs";
import { findProgram } from "../../scripts/programs.mjs";
import { repository, scratchFolder, until } from "../support/project.js";
import { buildRelease, graphs } from "./release.js";

const needed = ["podman", "runc", "debootstrap"];
const isInstalled = (program) => findProgram(program, "/usr/sbin");
for (const program of needed) if (!isInstalled(program)) installWithApt(program);
const canRun = process.env.CI || (process.getuid?.() === 0 && needed.every(isInstalled));

const run = (program, ...args) => execFileSync(program, args, { encoding: "utf8", stdio: "pipe" });
const podman = (...args) => run("podman", "--runtime", "runc", ...args);
/** podman's own limits are more than some machines allow. */
const confined = "--network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024".split(" ");

/** Returns a tar file of Debian with Python, and with the packages that the Dockerfile would download. */
function baseSystem() {
  const file = join(repository, ".cache/debian.tar");
  if (existsSync(file)) return file;
  const folder = scratchFolder();
  const flags = ["--variant=minbase", "--include=python3-venv,ca-certificates,tini"];
  run(isInstalled("debootstrap"), ...flags, "bookworm", folder);
  for (const path of ["etc/apt/sources.list", "var/cache/apt"]) rmSync(join(folder, path), { recursive: true });
  run("tar", "-cf", `${file}.new`, "-C", folder, ".");
  renameSync(`${file}.new`, file);
  return file;
}

test.runIf(canRun)(
  "the image runs each language without root, with a read-only system, and stops cleanly",
  async () => {
    const [context, name] = [scratchFolder(), `freshet-test-${process.pid}`];
    await buildRelease(join(context, "release"));
    cpSync(join(repository, "deploy"), join(context, "deploy"), { recursive: true });
    onTestFinished(() => void podman("rmi", "--force", "--ignore", name, `${name}-base`));
    podman("import", baseSystem(), `${name}-base`);
    const file = join(context, "deploy/Dockerfile");
    podman("build", ...confined, "--build-arg", `BASE=localhost/${name}-base`, "--file", file, "--tag", name, context);

    const folder = join(context, "graphs");
    mkdirSync(folder);
    const slow = `graph.name = "slow"
    node = [{ name = "a", operator = "shell", params.command = "touch began; until [ -e /graphs/go ]; do sleep 0.1; done; echo 1" }]`;
    for (const [path, text] of Object.entries({ ...graphs, "slow.toml": slow }))
      writeFileSync(join(folder, path), text);
    const mounts = ["--read-only", "--volume", "/work", "--volume", `${folder}:/graphs:ro`];
    podman("run", "--detach", "--name", name, ...confined, ...mounts, name, "daemon", "--grace", "1m");
    onTestFinished(() => void podman("rm", "--force", "--volumes", name));
    const type = (line) => podman("exec", name, "sh", "-ec", line);
    const log = () => run("sh", "-c", `podman logs ${name} 2>&1`);

    expect(type("id -u; command -v node || true")).toBe("1000\n");
    await until(() => type("freshet workers --json || true") !== "");
    type("freshet publish /graphs/*");
    for (const graph of Object.keys(graphs).map((path) => path.split(".")[0])) {
      type(`freshet start ${graph} none`);
      await until(() => type(`freshet status ${graph} none || true`).includes("complete"));
      expect(type(`freshet output ${graph} none total`)).toBe("6\n");
    }
    expect(type('freshet query "select sum(price)::int as total from prices" --json')).toBe('{"total":6}\n');

    type("freshet start slow none; until [ -e began ]; do sleep 0.1; done");
    podman("kill", "--signal", "TERM", name);
    await until(() => /draining/.test(log()));
    writeFileSync(join(folder, "go"), "");
    expect(podman("wait", name)).toBe("0\n");
    const after = ["run", "--rm", ...confined, "--volumes-from", name, name];
    expect(podman(...after, "output", "slow", "none", "a")).toBe("1\n");
  },
);
