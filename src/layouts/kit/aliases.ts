// A tool may take fewer names than a team can have.
import { createHash } from 'node:crypto';
import type { Member } from '../port/mount-context.js';

/** A name of this form, in any letter case, always gets an alias itself, since it could be the alias of another name. */
const ALIAS = /--[\da-f]{8}$/i;

const stemOf = (name: string): string => name.replace(/[^A-Za-z0-9]/g, '-').replace(/^-+/, '') || 'agent';
const hashOf = (name: string): string => createHash('sha256').update(name).digest('hex').slice(0, 8);

export class Aliases {
  readonly isLegal: (name: string) => boolean;

  /** The tool must take letters, digits and "-". */
  constructor(isLegal: (name: string) => boolean) {
    this.isLegal = (name) => isLegal(name) && !ALIAS.test(name);
  }

  /** The same on every host, and never that of two names. */
  readonly of = (name: string): string => {
    return this.isLegal(name) ? name : `${stemOf(name).slice(0, 54)}--${hashOf(name)}`;
  };

  /**
   * The team's name for an agent that the tool has started under a name of its own. It has one "-" before its digits,
   * so that it is legal itself, and needs no further alias on another host.
   */
  readonly inTeam = (name: string): string => {
    return this.isLegal(name) ? name : `${stemOf(name).slice(0, 40).replace(/-+$/, '')}-${hashOf(name)}`;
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
