// Files and folders as people save and name them.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { hashOfContent } from "../../src/core/staleness/environment.js";
import { bundleScript } from "../../src/definition/typescript/bundle/bundler.js";
import { BackupReader } from "../../src/features/backup/backup-file.js";
import { startDaemon } from "../support/daemon.js";
import { Project, sh } from "../support/project.js";
import { saved } from "../support/saved.js";

// With an é of one character, and one of two.
const odd = "my café e\u0301 東京 #1 %20 (old) [x] it's $5?";

test.each([
  [
    "graph.toml",
    stringify({
      graph: { name: "g", files: ["dönnées/**"] },
      node: [
        sh("big", `printf '"%0200000d"' 0`),
        { name: "there", operator: "object_exists", params: { url: "file://{{ graph.dir }}/dönnées/a b.json" } },
        sh("a", 'test -s "$FRESHET_INPUTS_FILE" && cat {{ graph.dir }}/"dönnées/a b.json" > "$FRESHET_OUTPUT"', {
          after: ["big", "there"],
          reads: ["dönnées"],
          params: { stdout: "log" },
        }),
      ],
    }),
  ],
  [
    "graph.ts",
    `import { graph } from "freshet"; import { readFileSync } from "node:fs"; import { name } from "./hëlp er.ts";
    export default graph({ name: "g", files: ["dönnées/**"] })
      .task("a", () => JSON.parse(readFileSync(new URL("dönnées/" + name, import.meta.url), "utf8")));`,
  ],
])("%s runs where the project, the store, TMPDIR and shipped files have odd names", async (file, text) => {
  const project = new Project();
  project.write(`${odd}/${file}`, saved.withMark(text));
  project.write(`${odd}/hëlp er.ts`, saved.asUtf16('export const name = "a b.json";\n'));
  project.write(`${odd}/dönnées/a b.json`, '"é"');
  project.write(`tmp ${odd}/kept`);
  Object.assign(project.env, { FRESHET_STORE: project.path(`store ${odd}`), TMPDIR: project.path(`tmp ${odd}`) });
  expect(await project.freshet(["publish", file], { cwd: odd })).toMatchObject({ exit: 0, stderr: "" });
  await project.freshet("start g none");
  expect(await (await startDaemon(project, "--no-web")).logs("run_settled")).toMatchObject({ state: "complete" });
  expect(await project.freshet(["run", `${odd}/${file}`, "--partition", "here"])).toMatchObject({ exit: 0 });
  expect([await project.output("a"), (await project.freshet("output g here a")).stdout]).toEqual(['"é"', '"é"\n']);
});

async function bundled(files) {
  const project = new Project();
  const clean = {
    "graph.ts":
      'import data from "./data.json";\nimport text from "./a.txt";\nimport "~/b";\nconsole.log(data, text, `é\n`);\n',
    "lib/b.ts": "console.log('é');\n",
    "data.json": '{\n"name": "é"\n}\n',
    "a.txt": "é",
    "tsconfig.json": '{\n"compilerOptions": { "paths": { "~/*": ["./lib/*"] } }\n}\n',
    "package.json": '{\n"type": "module"\n}\n',
  };
  for (const [name, text] of Object.entries(clean)) project.write(name, files[name]?.(text) ?? text);
  return bundleScript(project.path("graph.ts")).then(
    ({ code }) => code,
    ({ faults }) => faults.map(({ file, hint }) => `${file.slice(project.dir.length + 1)}: ${hint}`),
  );
}

test("a script and what it imports give the same code however they were saved, or the file is named", async () => {
  const all = (names, save) => Object.fromEntries(names.map((name) => [name, save]));
  const [sources, settings] = [
    ["graph.ts", "lib/b.ts", "data.json", "a.txt"],
    ["tsconfig.json", "package.json"],
  ];
  const read = [
    {},
    all([...sources, ...settings], saved.withMark),
    all(sources, saved.asUtf16),
    all(sources, saved.asUtf16be),
  ];
  const [clean, ...others] = await Promise.all(read.map(bundled));
  expect([clean.includes("\\xE9"), others]).toEqual([true, [clean, clean, clean]]);

  const refused = [
    ...sources.map((name) => [name, (text) => Buffer.from(text, "latin1")]),
    ...settings.map((name) => [name, saved.asUtf16]),
  ];
  expect(await Promise.all(refused.map(([name, save]) => bundled({ [name]: save })))).toEqual(
    refused.map(([name]) => expect.arrayContaining([`${name}: save it as UTF-8`])),
  );
});

test.each([
  ["graph.toml", '[graph]\nname = "g"\n'],
  ["graph.ts", "export default 1;\n"],
])("%s as UTF-16 without a byte order mark is refused", async (file, text) => {
  const project = new Project();
  for (const bytes of [saved.withoutMark(text), saved.withoutMark(text).swap16()]) {
    project.write(file, bytes);
    const { exit, stderr } = await project.freshet(["validate", file]);
    expect(exit).not.toBe(0);
    expect(stderr).toContain(`${file}:1:1: the file looks like UTF-16 without a byte order mark; save it as UTF-8`);
  }
});

test.each([
  ["UTF-16", saved.asUtf16("DB_PASSWORD=ZqXj1word\n"), "the secret DB_PASSWORD"],
  ["UTF-16 without a mark", saved.withoutMark("DB_PASSWORD=ZqXj1word\n"), "UTF-16 without a byte order mark"],
  ["a bad line first", 'oops\nA="open\n  DB_PASSWORD="ZqXj1word\n', "the secret DB_PASSWORD"],
  ["a quoted dollar sign", "DB_PASSWORD='$ZqXj1word'\n", "the secret DB_PASSWORD"],
  ["a secret that a later line replaces", "DB_PASSWORD=ZqXj1word\nDB_PASSWORD=test\n", "the secret DB_PASSWORD"],
])("a pattern does not ship a file of variables with %s", async (_, content, found) => {
  const project = new Project([sh("a", "true")], { files: ["*.env"] });
  project.write("prod.env", content);
  expect((await project.freshet("publish graph.toml")).stderr).toContain(`prod.env, which holds ${found}`);
});

test("a .env or a depfile in UTF-16 without a mark fails the task, since its secrets or paths would be missed", async () => {
  const project = new Project([sh("a", 'touch ran; cat deps > "$FRESHET_DEPFILE"')]);
  project.write("deps", saved.withoutMark("in.csv\n"));
  project.write(".env", saved.withoutMark("DB_PASSWORD=ZqXj1word\n"));
  await project.run();
  const refusal = "looks like UTF-16 without a byte order mark; save it as UTF-8";
  expect([(await project.nodes()).a.error, project.has("ran")]).toEqual([`${project.path(".env")} ${refusal}`, false]);
  project.write("graph.ts", 'import { graph } from "freshet"; export default graph({ name: "t" }).task("a", () => 1);');
  expect((await project.freshet("validate graph.ts")).stderr).toMatch(new RegExp(`^error: \\S*\\.env ${refusal}\\n$`));

  project.write(".env", "");
  await project.run("--retry-failed");
  expect((await project.nodes()).a.error).toBe(`its $FRESHET_DEPFILE ${refusal}`);
});

test("the hash of a file of variables leaves out its secrets, however the file was saved", () => {
  const text = (password) => `HOST=db\nDB_PASSWORD=${password}\n`;
  const files = [Buffer.from(text("a")), Buffer.from(`\ufeff${text("b")}`, "utf16le"), saved.withoutMark(text("c"))];
  expect(new Set(files.map((bytes) => hashOfContent("prod.env", bytes))).size).toBe(1);
});

test("a program that cannot start for the way that it was saved says so", async () => {
  const program = (name, path) => ({ name, operator: "subprocess", params: { argv: [path] } });
  const project = new Project([
    program("crlf", "./crlf.sh"),
    program("on_path", "tool"),
    sh("in_shell", "./crlf.sh"),
    program("marked", "./marked.sh"),
    program("wide", "./wide.sh"),
    sh("absent", "./absent.sh"),
  ]);
  const script = "#!/bin/sh\necho 1\n";
  for (const name of ["crlf.sh", "bin/tool"]) project.write(name, script.replaceAll("\n", "\r\n"), 0o755);
  project.write("marked.sh", saved.withMark(script), 0o755);
  project.write("wide.sh", saved.asUtf16(script), 0o755);
  await project.run();
  const says = (text) => ({ error: expect.stringContaining(text) });
  const crlf = says("Windows line ends (CRLF); save it with LF");
  expect(await project.nodes()).toMatchObject({
    crlf,
    on_path: crlf,
    in_shell: crlf,
    ...(process.platform === "linux" && { marked: says("byte order mark"), wide: says("byte order mark") }),
    absent: { error: expect.not.stringContaining("save it") },
  });
});

test("a backup that a browser has unpacked says so", async () => {
  const project = new Project();
  await project.freshet("state put a.b c 1");
  await project.freshet("backup b.gz");
  project.write("b", gunzipSync(readFileSync(project.path("b.gz"))));
  await expect(new BackupReader(project.path("b")).verify()).rejects.toThrow(/b has been unpacked; .*gzip/);
});
