import { Aliases } from '../kit/aliases.js';

export const {
  whyNot: whyNotAClientName,
  isLegal: isClientName,
  of: aliasOf,
  inTeam: teamNameOf,
  index: byAlias,
} = new Aliases((name) => /^[A-Za-z0-9][\w-]{0,63}$/.test(name));

/** For a name that the client can take, but has given to another. */
export const forcedAliasOf = new Aliases(() => false).of;

export const mayBeTeamAlias = (name: string): boolean => /-[\da-f]{8}$/.test(name);
