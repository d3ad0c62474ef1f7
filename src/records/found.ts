// Stores the files that a task was traced to use, and hashes their current contents.
import { basename, dirname } from "node:path";
import { unpackFiles } from "../definition/archive.js";
import { decodeText } from "../model/encoding.js";
import { joinEntryPath, profileEntryIn } from "../model/entry-paths.js";
import { pathOfName } from "../model/file-names.js";
import { digest, inDoubt } from "../model/fingerprint.js";
import { absent } from "../model/found.js";
import type { Graph } from "../model/graph.js";
import type { Found, Hashes, Places, StoredFound } from "../model/records.js";
import type { Disk } from "../model/world.js";
import type { Blobs } from "../store/store.js";
import type { Definitions } from "./definitions.js";
import { getValue, putValue } from "./values.js";

/** A longer list goes to a blob, since a plan reads every record. */
const inlineBytesMax = 4096;

export async function storeFound(blobs: Blobs, runId: string, found: Found | undefined): Promise<StoredFound> {
  const text = found && JSON.stringify(found);
  if (!text || text.length <= inlineBytesMax) return { found, found_blob: undefined };
  return { found: undefined, found_blob: (await putValue(blobs, runId, text)).name };
}

export async function loadFound(blobs: Blobs, stored: StoredFound | undefined): Promise<Found | undefined> {
  return stored?.found_blob ? JSON.parse(await getValue(blobs, stored.found_blob)) : stored?.found;
}

/** Caches the hashes of dbt profile entries, by file hash and entry, to avoid unpacking the shipped files each time. */
const shippedProfiles = new Map<string, string>();

/** Hashes a graph's files, by their names in records. Hashes are cached, so use a new instance for each check. */
export class ProjectFiles {
  private readonly hashes = new Map<string, string>();
  private shipping: Promise<Hashes> | undefined;

  constructor(
    private readonly disk: Disk,
    private readonly definitions: Definitions,
    private readonly graph: Graph,
    private readonly places: Places,
  ) {}

  /** True if tasks run from the published copy of the shipped files, whatever has become of the originals. */
  get isCopied(): boolean {
    return this.places.origin !== undefined && this.graph.shipped !== undefined;
  }

  /** Returns the hashes of the shipped files, except the definition's own file. */
  shipped(): Promise<Hashes> {
    this.shipping ??= this.readShipped().then(({ [this.graph.shipped?.own ?? ""]: _, ...others }) => others);
    return this.shipping;
  }

  /** Returns a file's hash, or `absent` if the file is gone or unreadable. */
  async hashOf(name: string): Promise<string> {
    const hash = this.hashes.get(name) ?? (await this.read(name));
    this.hashes.set(name, hash);
    return hash;
  }

  /** Returns a file's hash if it is known without reading the file. */
  knownHashOf(name: string): string | undefined {
    if (this.hashes.has(name) || this.isCopied) return this.hashes.get(name);
    const hash = this.disk.knownHash(pathOfName(name, this.places));
    if (hash !== undefined) this.hashes.set(name, hash);
    return hash;
  }

  private async read(name: string): Promise<string> {
    const copies = this.isCopied ? await this.shipped() : undefined;
    const profile = profileEntryIn(name);
    if (profile) return this.readProfile(profile.path, profile.entry, copies?.[profile.path]);
    if (copies && Object.hasOwn(copies, name)) return copies[name] ?? absent;
    return (await this.disk.hash(pathOfName(name, this.places))) ?? absent;
  }

  /** Hashes one entry of a dbt profile, never the whole file with its passwords. `copied` is the shipped hash. */
  private async readProfile(name: string, entry: string, copied: string | undefined): Promise<string> {
    const { disk, graph, definitions, places } = this;
    if (copied === undefined || !graph.shipped) {
      const path = pathOfName(name, places);
      const part = joinEntryPath({ path: basename(path), entries: [entry] });
      if (!disk.stat(path)) return absent;
      const hashes = await disk.hashes(dirname(path), part);
      // Invalid YAML has only the hash of the whole file, and another user's file has no hash.
      return hashes[part] ?? ((await disk.hash(path)) === undefined ? absent : inDoubt);
    }
    const known = shippedProfiles.get(copied + entry);
    if (known) return known;
    const { entryIn, parseYaml } = await import("../model/dbt-yaml.js");
    const file = unpackFiles(await definitions.files(graph.shipped.hash)).find(({ path }) => path === name);
    const document = file && parseYaml(decodeText(file.bytes));
    const hash = document ? digest(JSON.stringify(entryIn(name, document, entry))) : inDoubt;
    shippedProfiles.set(copied + entry, hash);
    return hash;
  }

  private async readShipped(): Promise<Hashes> {
    const { disk, graph, places } = this;
    if (graph.shipped && this.isCopied) return this.definitions.hashesOfFiles(graph.shipped.hash);
    const hashes: [string, string][] = [];
    for (const name of graph.files.length > 0 ? await disk.match(places.dir, graph.files, true) : [])
      hashes.push([name, await this.hashOf(name)]);
    return Object.fromEntries(hashes);
  }
}
