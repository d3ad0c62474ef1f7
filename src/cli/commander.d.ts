// Infers the types of a command's arguments and flags from their declarations. It changes nothing at run time.
declare module "commander" {
  export * from "@commander-js/extra-typings";
}
