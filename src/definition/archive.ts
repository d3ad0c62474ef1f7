// Packs shipped files into one blob: a line of JSON that lists them, followed by their contents. The blob holds no
// dates or owners, so the same files have the same hash on any machine.
import { UserError } from "../util/errors.js";
import { quote } from "../util/text.js";

export interface ShippedFile {
  /** The path from the graph's folder, with `/` as the separator. */
  readonly path: string;
  readonly isExecutable: boolean;
  readonly bytes: Uint8Array;
}

type Listed = readonly [path: string, length: number, isExecutable: boolean];

export function packFiles(files: readonly ShippedFile[]): Uint8Array {
  const listing = files.map(({ path, bytes, isExecutable }): Listed => [path, bytes.length, isExecutable]);
  return Buffer.concat([Buffer.from(`${JSON.stringify(listing)}\n`), ...files.map(({ bytes }) => bytes)]);
}

export function unpackFiles(archive: Uint8Array): ShippedFile[] {
  let at = archive.indexOf(10) + 1;
  const listing = JSON.parse(Buffer.from(archive.subarray(0, at)).toString()) as Listed[];
  return listing.map(([path, length, isExecutable]) => {
    if (path.split("/").some((name) => ["", ".", ".."].includes(name))) {
      throw new UserError(`the shipped file ${quote(path)} lies outside its folder; publish the graph again`);
    }
    at += length;
    return { path, isExecutable, bytes: archive.subarray(at - length, at) };
  });
}
