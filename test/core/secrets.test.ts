import { execFileSync } from "node:child_process";
import { inspect } from "node:util";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { MaskedStream } from "../../src/core/secrets/masked-stream.js";
import { Secrets } from "../../src/core/secrets/secrets.js";

const masks = (env, text, listed = []) => Secrets.of(env, listed).mask(text);
const refuses = (env, output, listed = []) => Secrets.of(env, listed).refusal(JSON.stringify(output), "it", "drop it");
const long = "Zx81kQp0Lm7RtV3yBn5D";

describe("a variable", () => {
  test.each(
    `DB_PASS MYSQL_PWD APIKEY SECRET_KEY_BASE PGPASSWORD DB_PASSWD REDISCLI_AUTH AWS_SECRET_ACCESS_KEY STRIPE_KEY GH_PAT
    db_password apiKey DB_PASSWORD_PROD API_KEY_2 DB_PASSWORD2 TOKEN_GITHUB TF_TOKEN_app_terraform_io SSH_PASSPHRASE DB_PW
    GOOGLE_CREDENTIALS DBT_ENV_SECRET_HOST COSMOS_PRIMARY_KEY FRESHET_NATS_NKEY AZURE_STORAGE_CONNECTION_STRING`.split(
      /\s+/,
    ),
  )("named %s is a secret", (name) => expect(masks({ [name]: long }, `<${long}>`)).toBe("<***>"));

  test.each([
    ["SORT_KEY", "customer_id"],
    ["PARTITION_KEY", "order_created_at_in_utc"],
    ["PRIMARY_KEY", "order_line"],
    ["CUSTOMER_KEY", "customer_account_id"],
    ["S3_KEY", "exports/2026/orders.csv"],
    ["CACHE_KEY", long],
    ["NEXT_PAGE_TOKEN", long],
    ["FRESHET_IDEMPOTENCY_KEY", long],
    ["PWD", "/home/ada/project"],
    ["OLDPWD", "/home/ada/project"],
    ["SSH_AUTH_SOCK", "/tmp/ssh-XXk3Ab9/agent.1"],
    ["GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/p-3f9a1c77e2.json"],
    ["SSH_KEY", "/home/ada/.ssh/id_rsa"],
    ["DB_PASSWORD_FILE", "/run/secrets/db"],
    ["TOKEN_URL", "https://login.example.com/oauth/token"],
    ["TOKEN_SYMBOLS", "bitcoin,ethereum"],
    ["ACTION", "actions/checkout@v4"],
    ["IMAGE", "python:bookworm@sha256:3f9a1c77e2"],
    ["JOIN_ON_KEY", "email"],
    ["CONFIG", '{"key": "northwind", "author": "ada"}'],
    ["TENANT_KEY", "acme-corporation-europe"],
    ["KMS_KEY", "arn:aws:kms:eu-west-1:123456789012:key/3f9a1c77e2"],
    ["SSH_KEY", "~/.ssh/id_ed25519"],
    ["SQL", "select 1 from users where password = hashed_password_column"],
    ["SOURCE_URL", "https://example.com/data/3f9a1c77e2b04d5f8a6c/orders.csv"],
    ["MAX_TOKENS", "4096"],
    ["USE_TOKEN", "true"],
    ["BYPASS", "validation"],
    ["API_URL", "https://example.com:8443/users/@me"],
    ["DATABASE_URL", "sqlite:///data/warehouse.db"],
  ])("%s=%s is none", (name, value) => {
    expect(masks({ [name]: value }, `<${value}>`)).toBe(`<${value}>`);
    expect(refuses({ [name]: value }, value)).toBeUndefined();
  });

  test.each([
    ["postgres://app:hunter2@db/shop", "hunter2"],
    ["postgresql+psycopg://app:p%40ss%2Fw0rd@db/shop", "p@ss/w0rd"],
    ["postgres://app:p@ss/w#rd9@db/shop", "p@ss/w#rd9"],
    ["postgres://app@azure:hunter2@db/shop", "hunter2"],
    ["redis://:hunter2@cache:6379", "hunter2"],
    ["nats://a:first-pw1@one:4222,nats://b:second-pw2@two:4222", "second-pw2"],
    [`https://${long}@sentry.example.com/1`, long],
    ["jdbc:postgresql://db/shop?user=app&password=hunter2&ssl=true", "hunter2"],
    ["jdbc:oracle:thin:scott/tiger99@//db:1521/shop", "tiger99"],
    ["app:hunter2@tcp(db:3306)/shop", "hunter2"],
    ["host=db user=app password=hunter2 dbname=shop", "hunter2"],
    ["host=db password='two w\\'ords' dbname=shop", "two w'ords"],
    ["Server=db;User Id=app;Password=two words&more;Encrypt=true", "two words&more"],
    ["Driver={ODBC 18};UID=app;PWD={a;b}}c9}", "a;b}c9"],
    [`AccountName=lake;AccountKey=${long}+/==;EndpointSuffix=core`, `${long}+/==`],
    [`https://lake.example.com/c?sv=2024&sig=${long}%2B`, `${long}+`],
    [`md:shop?motherduck_token=${long}`, long],
    ['{"login": "app", "password": "hun\\"ter2"}', 'hun"ter2'],
    ["-Xmx1g -Ddb.password=hunter2", "hunter2"],
    [`authorization=Bearer ${long}`, long],
    [`Authorization: Bearer ${long}`, long],
    ["user: app\npassword: hunter2", "hunter2"],
    ["-uroot -phunter2", "hunter2"],
    ["--user app --password hunter2", "hunter2"],
  ])("that holds %s has the password %s, which is masked alone too", (value, password) => {
    expect(masks({ ANY: value }, `with ${password} at db`)).toBe("with *** at db");
    expect(masks({ ANY: value }, value)).toContain("***");
    expect(refuses({ ANY: value }, { value })).toContain("the secret ANY");
  });

  test("may be listed by a pattern, and its members are masked if it is JSON", () => {
    const env = { ACME_ID: "north", ACME_REGION: "west", ACME_LOGIN: '{"user": "ada", "pin": "48x21"}' };
    expect(masks(env, "north west ada 48x21", ["ACME_*", "!*_REGION"])).toBe("*** west ada ***");
  });

  test("that the graph declares to be none is left alone", () => {
    expect(refuses({ MAP_KEY: long }, long)).toBe(
      'it holds the secret MAP_KEY; drop it. If MAP_KEY is no secret, give the graph secrets = ["!MAP_KEY"]',
    );
    expect([refuses({ MAP_KEY: long }, long, ["!MAP_KEY"]), masks({ MAP_KEY: long }, long, ["!MAP_KEY"])]).toEqual([
      undefined,
      long,
    ]);
  });
});

describe("a short secret", () => {
  test("is masked as a whole word, after an escape too", () => {
    const text = "hunter2 hunter22 shunter2 hunter2_x (hunter2) \\nhunter2 %3Dhunter2 \x1b[32mhunter2 -phunter2";
    expect(masks({ DB_PASS: "hunter2" }, text)).toBe(
      "*** hunter22 shunter2 hunter2_x (***) \\n*** %3D*** \x1b[32m*** -p***",
    );
    expect(masks({ PIN: "42" }, "42 420 0.42 42.5 is 42.", ["PIN"])).toBe("*** 420 0.42 42.5 is ***.");
  });

  test("fails an output only if it is listed, or cannot be data", () => {
    expect(refuses({ DB_PASS: "hunter2hunter2" }, "hunter2hunter2")).toContain("holds the secret DB_PASS");
    expect(refuses({ DB_PASS: "sunshine", API_TOKEN: "20260915" }, ["sunshine", 20260915])).toBeUndefined();
    expect(refuses({ PIN: "ab" }, ["cab", "abs"], ["PIN"])).toBeUndefined();
    expect(refuses({ PIN: "ab" }, "x\nab", ["PIN"])).toContain('take it out of the graph\'s "secrets"');
  });

  test.each([
    [{ PGPASSWORD: "postgres", URL: "postgres://postgres:postgres@db/postgres" }, "postgres"],
    [{ PGUSER: "shopkeeper", PGPASSWORD: "shopkeeper" }, "shopkeeper"],
    [{ URL: "mysql://orders:orders@db/orders", PGPASSWORD: "orders" }, "orders"],
  ])("that is an ordinary word is masked only where it stands as a password: %j", (env, word) => {
    const log = `${word} is ready; postgres://${word}:§@db/${word} PGPASSWORD=§ { password: '§' }`;
    expect(masks(env, log.replaceAll("§", word))).toBe(log.replaceAll("§", "***"));
    expect(refuses(env, env)).toBeUndefined();
  });
});

describe("formatting hides no secret:", () => {
  const password = `q7"w\\e'r\`t $y<é&k9`;
  const python = (code) =>
    execFileSync(
      "python3",
      ["-c", `import base64, html, json, shlex, sys, urllib.parse as u; p = sys.argv[1]; print(${code})`, password],
      { encoding: "utf8" },
    );

  test("that of Node, Python and shells", { tags: "tools" }, () => {
    const shells = ["bash"].map((shell) =>
      execFileSync(shell, ["-c", 'exec 2>&1; set -x; : "$0"', password], {
        encoding: "utf8",
        env: { ...process.env, LC_ALL: "C.UTF-8" },
      }),
    );
    const written = [
      inspect({ password }),
      inspect(JSON.stringify({ password })),
      JSON.stringify(JSON.stringify({ password })),
      inspect(Buffer.from(password)),
      ...shells,
      ...python(
        `repr(p), ascii(p), repr(p.encode()), json.dumps(p), shlex.quote(p), html.escape(p), u.quote(p), u.quote_plus(p), sep="\\n"`,
      )
        .trim()
        .split("\n"),
    ];
    expect(
      written.map((text) => masks({ DB_PASS: password }, text)).filter((text) => /q7|k9|71 37/.test(text)),
    ).toEqual([]);
  });

  test.each(["a", "ab", "abc"])("Basic authentication as %s", (user) => {
    const header = Buffer.from(`${user}:${long}`).toString("base64");
    expect(masks({ DB_PASS: long }, header).replace("***", "").length).toBeLessThan(10);
  });

  test("the lines of a key, however they are indented, quoted or kept in a variable", () => {
    const lines = [`MIIEv${long}${long}+`, `Qk9/${long.toLowerCase()}${long}`, "t9Zq4w=="];
    const pem = ["-----BEGIN PRIVATE KEY-----", ...lines, "-----END PRIVATE KEY-----"].join("\n");
    const account = JSON.stringify({ type: "service_account", private_key: pem }, null, 2);
    for (const env of [{ PRIVATE_KEY: pem }, { PRIVATE_KEY: pem.replaceAll("\n", "\\n") }, { ACCOUNT: account }]) {
      const shown = masks(env, [inspect({ pem }), pem.replaceAll("\n", "\r\n    "), JSON.stringify(pem)].join("\n"));
      expect(shown).not.toMatch(/MIIE|Qk9|t9Zq/);
      expect(refuses(env, pem.split("\n"))).toContain("holds the secret");
    }
  });

  test("a message that cuts a long one short", () => {
    const token = `ghp_${long}${long.toLowerCase()}`;
    expect(masks({ GH_TOKEN: token }, `'${token.slice(0, 19)}...${token.slice(-14)}'`)).toBe("'***...***'");
  });
});

describe("a URL", () => {
  const env = {
    API: "https://ada:hunter2@api.example.com/v1/",
    HOOK: `https://hooks.example.com/services/T1/${long}`,
    LAKE: "s3://lake/raw/orders",
  };

  test("from the environment shows only its host in errors", () => {
    expect(Secrets.of(env, []).maskError(`${env.API}orders ${env.HOOK} ${env.LAKE}/a.csv`)).toBe(
      "https://api.example.com/***/orders https://hooks.example.com/*** s3://lake/***/a.csv",
    );
  });

  test("keeps in logs what is no secret", () => {
    const store = `abfss://${long}@acme.dfs.core.windows.net/a`;
    expect(masks({ FRESHET_STORE: store }, `in ${long}`)).toBe(`in ${long}`);
    expect(masks(env, `${env.API}orders ${env.LAKE} Cannot POST /services/T1/${long}`)).toBe(
      "https://ada:***@api.example.com/v1/orders s3://lake/raw/orders Cannot POST /***",
    );
  });

  test("from anywhere loses its password, and neither a port nor a placeholder", () => {
    const kept = "http://db:8080/@me http://db:80,ada@example.com db://{user}:{password}@host";
    expect(masks({}, `amqp://ada:p@55@mq/ ${kept}`)).toBe(`amqp://ada:***@mq/ ${kept}`);
  });
});

test("a node's own variable that comes from data is a secret only by a name that leaves no doubt", () => {
  const pairs = Object.entries({ TENANT_KEY: "northwind", SESSION_TOKEN: long });
  const secrets = Secrets.of({}, []).with(pairs, { isStored: () => true });
  expect(secrets.maskError(`northwind ${long}`)).toBe("northwind ***");
  expect(secrets.refusal(long, "it", "drop it")).toBeUndefined();
});

test("freshet's own tokens are masked wherever they came from", () => {
  expect(masks({}, `Bearer freshet_0a1b2c3d_${"9f".repeat(32)}.`)).toBe("Bearer freshet_0a1b2c3d_***.");
});

test("a log reads the same wherever its pieces are cut", () => {
  const secrets = Secrets.of({ DB_PASS: "hunter2", PIN: "42", PGPASSWORD: "postgres", API_KEY: long }, ["PIN"]);
  const parts = [
    "hunter2",
    "42",
    "postgres",
    long,
    "PGPASSWORD=",
    "db://u:",
    "@",
    ".",
    "5",
    " ",
    "\n",
    "x",
    "\\n",
    "/",
  ];
  const pieces = fc.array(fc.constantFrom(...parts), { maxLength: 10 }).map((all) => all.join(""));
  fc.assert(
    fc.property(pieces, fc.integer({ min: 1, max: 9 }), (text, size) => {
      const stream = new MaskedStream(secrets.needles);
      const written = (text.match(new RegExp(`[^]{1,${size}}`, "g")) ?? []).map((piece) => stream.write(piece));
      expect(written.join("") + stream.end("")).toBe(secrets.mask(text));
    }),
    { seed: 1, numRuns: 3000 },
  );
});
