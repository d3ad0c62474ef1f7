// Builds the wheel. It holds the Python package, and the archive's files as data, which an installer puts into the
// environment's own bin and lib. So the command is the archive's, and starts no Python.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { zipSync } from "fflate";
import { parse } from "smol-toml";
import { inOrder, textFile, under } from "./files.mjs";

/** Returns the files that are in a folder, by their paths from there. */
const within = (folder, files) =>
  files.flatMap(([path, file]) => (path.startsWith(`${folder}/`) ? [[path.slice(folder.length + 1), file]] : []));

const headers = (...lines) => textFile(`${lines.flat().join("\n")}\n`);

function distInfo(project, tag, licences) {
  const metadata = headers(
    "Metadata-Version: 2.4",
    `Name: ${project.name}`,
    `Version: ${project.version}`,
    `Summary: ${project.description}`,
    `Requires-Python: ${project["requires-python"]}`,
    project.classifiers.map((classifier) => `Classifier: ${classifier}`),
    licences.map(([path]) => `License-File: ${path}`),
  );
  const wheel = headers("Wheel-Version: 1.0", "Generator: freshet", "Root-Is-Purelib: false", `Tag: ${tag}`);
  return [["METADATA", metadata], ["WHEEL", wheel], ...under("licenses", licences)];
}

function recordOf(files, ownPath) {
  const hashOf = (bytes) => createHash("sha256").update(bytes).digest("base64url");
  const field = (path) => (/[",]/.test(path) ? `"${path.replaceAll('"', '""')}"` : path);
  const lines = files.map(([path, { bytes }]) => `${field(path)},sha256=${hashOf(bytes)},${bytes.length}`);
  return [ownPath, headers(lines, `${ownPath},,`)];
}

function zip(files) {
  // A zip file has local times, so this one is the same in every time zone.
  const common = { mtime: new Date(2000, 0, 1), os: 3 };
  const entries = files.map(([path, { bytes, isProgram }]) => [
    path,
    [bytes, { ...common, attrs: (isProgram ? 0o100755 : 0o100644) * 2 ** 16 }],
  ]);
  return zipSync(Object.fromEntries(entries));
}

/** Returns the name and the bytes of the wheel that has the archive's files. */
export function wheelOf(archived, platformTag) {
  const { project } = parse(readFileSync("python/pyproject.toml", "utf8"));
  const [stem, tag] = [`${project.name}-${project.version}`, `py3-none-${platformTag}`];
  const licences = archived.filter(([path]) => /^[^/]*LICENSE/.test(path));
  const files = [
    ...inOrder([
      ...under("freshet", within("lib/freshet/node_modules/freshet/dist/python/freshet", archived)),
      ...under(`${stem}.data/scripts`, within("bin", archived)),
      ...under(`${stem}.data/data/lib`, within("lib", archived)),
    ]),
    ...under(`${stem}.dist-info`, distInfo(project, tag, licences)),
  ];
  return [`${stem}-${tag}.whl`, zip([...files, recordOf(files, `${stem}.dist-info/RECORD`)])];
}
