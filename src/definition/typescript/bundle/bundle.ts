// A bundle is a TypeScript graph (a script) and all its imports as one ES module, which the store can keep. It has no
// absolute path, so the same source gives the same bundle in any folder.

export interface Bundle {
  /** The script's file name. Every other path in the bundle is relative to the script's folder. */
  readonly file: string;
  readonly code: string;
  readonly sourceMap: string;
  /** The packages left out of the bundle, each with the folder to resolve it from. A second version is `NAME~2`. */
  readonly externals: Readonly<Record<string, string>>;
  /** The freshet modules that the script imports. The freshet that runs the bundle supplies them. */
  readonly ownModules: readonly string[];
}

/** The object that a bundle finds at `globalThis[Symbol.for(runtimeKey)]`. Stored bundles rely on its shape. */
export interface BundleRuntime {
  readonly modules: Readonly<Record<string, object>>;
  /** Returns the replacement for a source file's `import.meta`, `__dirname` and `require.resolve`. */
  file(path: string): object;
}

export const withoutAlias = (name: string): string => name.replace(/~\d+$/, "");

export const runtimeKey = "freshet.runtime";

export const encodeBundle = (bundle: Bundle): Uint8Array => Buffer.from(JSON.stringify(bundle));
export const decodeBundle = (bytes: Uint8Array): Bundle => JSON.parse(Buffer.from(bytes).toString());
