// A tool may take fewer names than a team can have.
import { createHash } from 'node:crypto';
import type { Member } from './layout.js';

/** No name of this form stands for itself, in any letter case, or it could be another's alias. */
const ALIAS = /--[\da-f]{8}$/i;

export class Aliases {
  readonly isLegal: (name: string) => boolean;

  /** The tool must take letters, digits and "-". */
  constructor(isLegal: (name: string) => boolean) {
    this.isLegal = (name) => isLegal(name) && !ALIAS.test(name);
  }

  /** The same on every host, and never that of two names. */
  readonly of = (name: string): string => {
    if (this.isLegal(name)) return name;
    const stem =
      name
        .replace(/[^A-Za-z0-9]/g, '-')
        .replace(/^-+/, '')
        .slice(0, 54) || 'agent';
    return `${stem}--${createHash('sha256').update(name).digest('hex').slice(0, 8)}`;
  };

  /** Why a local agent cannot have that name. `refusal` is the tool's own reason. */
  readonly whyNot = (name: string, refusal: string): string | undefined => {
    if (ALIAS.test(name))
      return `"${name}" ends as an alias does, in "--" and 8 hex digits: choose another name`;
    return this.isLegal(name) ? undefined : refusal;
  };

  readonly index = (members: Member[]): Map<string, Member> =>
    new Map(members.map((member) => [this.of(member.name), member]));
}
