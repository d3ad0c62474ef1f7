// A script and all that it imports, as one ES module that the store can keep. It holds no absolute path, so the same
// source gives the same bundle in any folder.

export interface Bundle {
  /** The script's name, in its folder. Every other path here starts from that folder. */
  readonly file: string;
  readonly code: string;
  readonly sourceMap: string;
  /** The packages that stay outside, each with the folder from which it is looked for. A second version is `NAME~2`. */
  readonly externals: Readonly<Record<string, string>>;
  /** Those of freshet's own modules that it imports. It gets the ones of the freshet that runs it. */
  readonly ownModules: readonly string[];
}

/** What a bundle finds under `Symbol.for(runtimeKey)` on `globalThis`. Stored bundles rely on it. */
export interface BundleRuntime {
  readonly modules: Readonly<Record<string, object>>;
  /** Stands in for a source file's `import.meta`, `__dirname` and `require.resolve`. */
  file(path: string): object;
}

export const withoutAlias = (name: string): string => name.replace(/~\d+$/, "");

export const runtimeKey = "freshet.runtime";

export const encodeBundle = (bundle: Bundle): Uint8Array => Buffer.from(JSON.stringify(bundle));
export const decodeBundle = (bytes: Uint8Array): Bundle => JSON.parse(Buffer.from(bytes).toString());
