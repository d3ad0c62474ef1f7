// What a store's folder holds, besides SQLite's own -wal and -shm files.
export const databaseFile = "freshet.db";
export const bellFile = "bell";
