// The client takes fewer names than a team can have.
import { createHash } from 'node:crypto';
import type { Member } from '../layout.js';

export const isClientName = (name: string): boolean => /^[A-Za-z0-9][\w-]{0,63}$/.test(name);

/** The same on every host, and never that of two names. */
export function aliasOf(name: string): string {
  if (isClientName(name)) return name;
  const stem =
    name
      .replace(/[^\w-]/g, '-')
      .replace(/^[_-]+/, '')
      .slice(0, 55) || 'agent';
  return `${stem}-${createHash('sha256').update(name).digest('hex').slice(0, 8)}`;
}

export function byAlias(members: Member[]): Map<string, Member> {
  return new Map(members.map((member) => [aliasOf(member.name), member]));
}
