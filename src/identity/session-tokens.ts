// A session's token is that of its host or agent, with the session named in it. So it needs no record, and is never stored.
import { decodeCredential, encodeCredential } from './credentials.js';

export interface SessionClaim {
  agent: string;
  /** The session's. Unset for one that speaks for a mounted agent. */
  id?: string;
}

/** The claim is part of the secret, so that an older gateway refuses the token rather than take it for the host's. */
export function sessionTokenFrom(token: string, { agent, id = '' }: SessionClaim): string {
  const credential = decodeCredential('token', token);
  return encodeCredential('token', { ...credential, secret: `session:${agent}:${id}:${credential.secret}` });
}

/** The secret of any other token comes back as it is, with no claim. */
export function splitSessionSecret(given: string): { claim?: SessionClaim; secret: string } {
  const [, agent, id, secret] = /^session:([^:]+):([^:]*):(.+)$/.exec(given) ?? [];
  return agent && secret ? { claim: { agent, ...(id && { id }) }, secret } : { secret: given };
}
