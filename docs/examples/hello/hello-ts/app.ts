import * as restate from "@restatedev/restate-sdk";

const hello = restate.service({
  name: "Hello",
  handlers: {
    greet: async (ctx: restate.Context, name: string): Promise<string> => {
      // Restate writes the result of each run to the journal, and does not repeat it after a failure.
      const greeting: string = await ctx.run(
        (): string => process.env.GREETING ?? "Hello",
      );
      return `${greeting}, ${name}`;
    },
  },
});

// With a key, the service accepts only requests that your Restate has signed.
const key: string | undefined = process.env.RESTATE_PUBLIC_KEY;
await restate.serve({
  services: [hello],
  port: 9080,
  identityKeys: key ? [key] : undefined,
});
