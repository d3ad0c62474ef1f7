// The files in a store's folder, besides SQLite's own -wal and -shm files.
export const databaseFile = "freshet.db";
/** The file of `ChangeNotifier`. "bell" is its stored name. */
export const notifierFile = "bell";
