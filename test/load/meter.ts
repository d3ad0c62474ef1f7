/** Counts each call to the records, and each entry or change that one hands over. Call it before the store is in use. */
export function meter(store) {
  const reading = { count: 0, characters: 0 };
  const bucketOf = store.bucket.bind(store);
  const note = (result) => {
    reading.count += 1 + (Array.isArray(result) ? result.length : 0);
    for (const entry of [result].flat()) reading.characters += entry?.value?.length ?? 0;
    return result;
  };
  const counted =
    (call) =>
    async (...args) =>
      note(await call(...args));
  store.bucket = (name, use) => {
    const bucket = bucketOf(name, use);
    if (name !== "freshet_records") return bucket;
    const calls = ["get", "put", "delete", "list", "keys"].map((call) => [call, counted(bucket[call])]);
    return {
      ...bucket,
      ...Object.fromEntries(calls),
      async *scan(...args) {
        for await (const page of bucket.scan(...args)) yield note(page);
      },
      watch: (options, handler) => bucket.watch(options, counted(handler)),
    };
  };
  return reading;
}
