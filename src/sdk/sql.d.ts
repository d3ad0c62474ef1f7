/** Importing an SQL file gives its text. */
declare module "*.sql" {
  const text: string;
  export default text;
}
