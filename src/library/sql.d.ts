/** A script that imports a file of SQL gets its text. */
declare module "*.sql" {
  const text: string;
  export default text;
}
