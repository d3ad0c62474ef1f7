import { buffer } from "node:stream/consumers";
import { createGzip } from "node:zlib";
import tar from "tar-stream";
import { inOrder, under } from "./files.mjs";

/** Returns a .tar.gz with the files in `folder`. It has no owners and one fixed time, so the same files give the same bytes. */
export function archiveOf(folder, files) {
  const archive = tar.pack();
  const mtime = new Date("2000-01-01T00:00:00Z");
  for (const [name, { bytes, isProgram }] of inOrder(under(folder, files)))
    archive.entry({ name, mode: isProgram ? 0o755 : 0o644, mtime }, bytes);
  archive.finalize();
  return buffer(archive.pipe(createGzip()));
}
