import { Aliases } from '../aliases.js';

export const {
  whyNot: whyNotAClientName,
  of: aliasOf,
  index: byAlias,
} = new Aliases((name) => /^[A-Za-z0-9][\w-]{0,63}$/.test(name));
