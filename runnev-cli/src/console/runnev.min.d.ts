export * from "runnev";
