// Folders as paths below the mount. The relay's own are inside sessions/, since a rename cannot cross disks.
import { namesIn as allNamesIn } from '../../platform/fs/confined-files.js';
import { isLeftover, possibleOriginalOf } from '../kit/leftovers.js';

export const SESSIONS = 'sessions';
export const OWN = [SESSIONS, '.postrider'];
/** Holds an empty folder for each name whose mail has been sent to another host, so that it is not taken for a new bot. */
export const ELSEWHERE = [...OWN, 'elsewhere'];

export const inboxOf = (name: string): string[] => [SESSIONS, name, 'inbox'];
export const stagingOf = (bot: string): string[] => [...OWN, 'staging', bot];
/** One for each team: a folder that is mounted anew must not send one team's pending mail to another. */
export const acceptedOf = (team: string): string[] => [...OWN, 'accepted', team];

export const namesIn = (folder: string): string[] =>
  allNamesIn(folder).filter((name) => !name.startsWith('.'));

export const withoutLeftovers = (folder: string): string[] =>
  namesIn(folder).filter((name) => !isLeftover(name));

export const isMessageName = (name: string): boolean => /\.msg$/i.test(name);

/** send.sh adds nothing to the id in a file's name, so a name with more in it is a synchronizer's copy. */
export const isCopy = (name: string): boolean =>
  /^\d{10,}N?-\d+-\d+\.msg$/.test(possibleOriginalOf(name)?.name ?? '');

export const messagesIn = (inbox: string): string[] =>
  withoutLeftovers(inbox).filter((name) => isMessageName(name) && !isCopy(name));
