export const levels = ["debug", "info", "warn", "error"] as const;
export type Level = (typeof levels)[number];

export type Fields = Readonly<Record<string, string | number | boolean | undefined>>;

/** `message` says it all to a person. `event` and `fields` are for programs, so they are never renamed. */
export type Journal = (level: Level, event: string, message: string, fields?: Fields) => void;
