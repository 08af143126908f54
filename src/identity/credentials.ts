// Tokens and invitations: one string that says where the gateway is, and proves who may come in.
import { z } from 'zod';
import { PostriderError } from '../core/errors.js';
import { FORMAT_VERSION, unlessEmpty, validateStored } from '../core/validate.js';
import { pinSchema } from './pin.js';

const PREFIXES = { token: 'prt_', invitation: 'pri_' };
type CredentialType = keyof typeof PREFIXES;

const credentialSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  address: z.string(),
  /** Further addresses of the same hub, which is the one that administers. */
  also: z.array(z.string()).optional(),
  /** The gateways of a cluster's other hubs. */
  others: z.array(z.string()).optional(),
  /** The `--url` of that hub, and of the others. Apart, since the first release cannot dial a URL. */
  url: z.string().optional(),
  otherUrls: z.array(z.string()).optional(),
  /** In an invitation, for hosts of the first release, which need that port too. */
  nats: z.array(z.string()).optional(),
  pin: pinSchema.optional(),
  /** Empty in the admin's token, which is for every team. */
  team: z.string(),
  secret: z.string(),
});
export type Credential = Omit<z.infer<typeof credentialSchema>, 'version'>;

export const firstHubIn = ({ address, also = [], url }: Credential): string[] => [
  address,
  ...also,
  ...(url ? [url] : []),
];

export const otherHubsIn = ({ others = [], otherUrls = [] }: Credential): string[] => [
  ...others,
  ...otherUrls,
];

export function encodeCredential(
  type: CredentialType,
  { address, also, others, url, otherUrls, nats, pin, team, secret }: Credential,
): string {
  const addresses = { address, also: unlessEmpty(also), others: unlessEmpty(others), nats, pin };
  const json = JSON.stringify({
    version: FORMAT_VERSION,
    team,
    secret,
    ...addresses,
    url,
    otherUrls: unlessEmpty(otherUrls),
  });
  return PREFIXES[type] + Buffer.from(json).toString('base64url');
}

/** The errors quote nothing from the text, because it may be a secret. */
export function decodeCredential(type: CredentialType, text: string): Credential {
  const prefix = PREFIXES[type];
  const code = type === 'token' ? 'unauthenticated' : 'invalid';
  const trimmed = text.trim();
  if (!trimmed.startsWith(prefix)) {
    throw new PostriderError(code, `That is not a Postrider ${type}: those start with "${prefix}"`);
  }
  try {
    const json = Buffer.from(trimmed.slice(prefix.length), 'base64url').toString();
    return validateStored(credentialSchema, JSON.parse(json), `The ${type}`);
  } catch (error) {
    if (error instanceof PostriderError && error.code === 'unsupported') throw error;
    throw new PostriderError(code, `The ${type} is damaged or cut short: copy the whole of it again`);
  }
}
