// How NATS credentials are stored. The broker module makes and uses them.
import { z } from 'zod';

export const accountSchema = z.object({
  seed: z.string(),
  publicKey: z.string(),
  jwt: z.string(),
  /** May do anything in the account. For the hub and its gateways. */
  owner: z.object({ seed: z.string(), jwt: z.string() }),
});
export type Account = z.infer<typeof accountSchema>;

/** A team's store, and the account of its hosts, which stores nothing. */
export const teamAccountSchema = accountSchema.extend({ hosts: accountSchema.omit({ owner: true }) });
export type TeamAccount = z.infer<typeof teamAccountSchema>;

export const operatorSchema = z.object({ seed: z.string(), jwt: z.string(), system: accountSchema });
export type Operator = z.infer<typeof operatorSchema>;

/** A certificate authority, as base64 DER. */
export const authoritySchema = z.object({ certificate: z.base64(), key: z.base64() });
export type Authority = z.infer<typeof authoritySchema>;
