// The folders that this machine gives to the tasks of published graphs.
import { existsSync, mkdirSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { join, resolve } from "node:path";
import type { Control } from "../control/control.js";
import { messageOf, TaskError, UserError } from "../model/errors.js";
import { type Graph, type Node, usesGraphDir } from "../model/graph.js";
import { sha256 } from "../model/ids.js";
import type { Places } from "../model/records.js";
import { Copies } from "./copies.js";

/** For a machine of a fleet that lacks the folder where a graph was published. */
const defaultWorkDir = "freshet-work";

function makeWorkFolder(folder: string): string {
  try {
    mkdirSync(folder, { recursive: true });
    return folder;
  } catch (error) {
    throw new UserError(
      `cannot make the folder ${folder} (${messageOf(error)}); give a --work-dir that can be written`,
    );
  }
}

export class Workplace {
  readonly copies: Copies;
  private readonly isFleet: boolean;
  private readonly workDir: string | undefined;

  constructor({ records, world }: Control, workDir: string | undefined) {
    this.isFleet = records.store.queue !== undefined;
    this.workDir = workDir === undefined ? undefined : makeWorkFolder(resolve(workDir));
    // No graph's name starts with a dot.
    const cache = (): string =>
      this.workDir
        ? join(this.workDir, ".freshet-cache")
        : join(world.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "freshet");
    const root = this.isFleet ? join(cache(), sha256(records.location).slice(0, 12)) : records.location;
    this.copies = new Copies(join(root, "files"), (hash) => records.definitions.files(hash));
  }

  readonly localize = async (graph: Graph, node: Node, published: Places): Promise<Places> => {
    const dir = graph.shipped ? await this.copies.unpack(graph.shipped.hash) : published.dir;
    if (this.isFleet && !graph.shipped && usesGraphDir(node) && !existsSync(dir)) {
      throw new TaskError(
        `it uses graph.dir, and ${hostname()} has no folder ${dir}; list what it needs in the graph's "files", and publish again`,
      );
    }
    const workDir = this.workDir ?? (this.isFleet && !existsSync(published.work) ? resolve(defaultWorkDir) : undefined);
    if (workDir === undefined) return { ...published, dir };
    return { ...published, dir, work: makeWorkFolder(join(workDir, graph.name)), isRelocated: true };
  };
}
