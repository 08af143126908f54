// A token for the command that works on one task. It is made from the lease, so it needs no record and ends with it.
import { decodeCredential, encodeCredential } from './credentials.js';
import { digestOf } from './secrets.js';

export const taskSecretOf = (id: number, lease: string): string =>
  `task.${id}.${digestOf('task token', lease)}`;

export function taskTokenFrom(token: string, { id, lease }: { id: number; lease: string }): string {
  return encodeCredential('token', { ...decodeCredential('token', token), secret: taskSecretOf(id, lease) });
}

/** Undefined for the secret of any other token. */
export function taskIdIn(secret: string): number | undefined {
  const id = /^task\.(\d{1,15})\./.exec(secret)?.[1];
  return id === undefined ? undefined : Number(id);
}
