// What hosts offer to start, as the roster lists it.
import { z } from 'zod';
import { nameSchema } from './names.js';

export const MAX_PROFILES = 100;

export const offerSchema = z.object({
  name: nameSchema,
  /** Unset for a plain command. */
  client: nameSchema.optional(),
  max: z.int().min(1).max(1000),
  /** The agents that may ask. None: the agents on hosts, and no token. */
  allow: z.array(nameSchema).max(1000),
  takesCode: z.boolean(),
});
export type ProfileOffer = z.infer<typeof offerSchema>;

export const rosterProfileSchema = offerSchema.extend({ host: nameSchema });
export type RosterProfile = z.infer<typeof rosterProfileSchema>;

export interface Asker {
  agent: string;
  isFromHost: boolean;
}

export const mayAsk = ({ allow }: Pick<ProfileOffer, 'allow'>, { agent, isFromHost }: Asker): boolean =>
  allow.length > 0 ? allow.includes(agent) : isFromHost;

/** The gateway checks this to choose a host, and the host checks it again against its own file. */
export function whyRefused(
  profile: RosterProfile,
  asker: Asker,
  { hasCode }: { hasCode: boolean },
): string | undefined {
  const which = `The profile ${profile.name} on host ${profile.host}`;
  if (!mayAsk(profile, asker))
    return `${which} is not open to ${asker.agent}. Its owner can add it with --allow ${asker.agent}`;
  return hasCode && !profile.takesCode
    ? `${which} takes no code. Its owner can add it with --code`
    : undefined;
}
