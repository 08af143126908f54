// A tool may take fewer names than a team can have.
import { createHash } from 'node:crypto';
import type { Member } from './layout.js';

export class Aliases {
  readonly isLegal: (name: string) => boolean;

  /** The tool must take letters, digits and "-". */
  constructor(isLegal: (name: string) => boolean) {
    this.isLegal = isLegal;
  }

  /** The same on every host, and never that of two names. */
  readonly of = (name: string): string => {
    if (this.isLegal(name)) return name;
    const stem =
      name
        .replace(/[^A-Za-z0-9]/g, '-')
        .replace(/^-+/, '')
        .slice(0, 55) || 'agent';
    return `${stem}-${createHash('sha256').update(name).digest('hex').slice(0, 8)}`;
  };

  readonly index = (members: Member[]): Map<string, Member> =>
    new Map(members.map((member) => [this.of(member.name), member]));
}
