import { useEffect, useState } from 'preact/hooks';
import type { Overview } from '../../core/monitoring/overview.js';

const EVERY_MS = 1000;
const TIMEOUT_MS = 15_000;

export interface View {
  teams: string[];
  overview?: Overview;
  /** Why what is shown may be out of date. */
  error?: string;
}

/** Takes the key out of the address bar, where it would end up in history and screenshots. */
function loginKey(): string {
  const key = new URLSearchParams(location.hash.slice(1)).get('key');
  if (key) {
    sessionStorage.setItem('key', key);
    history.replaceState(null, '', location.pathname + location.search);
  }
  return sessionStorage.getItem('key') ?? '';
}

async function fetchView(team: string): Promise<Partial<View>> {
  try {
    const response = await fetch(`page.json?${String(new URLSearchParams({ team }))}`, {
      headers: { authorization: `Bearer ${loginKey()}` },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!response.ok) return { error: await response.text() };
    return { overview: undefined, error: undefined, ...((await response.json()) as View) };
  } catch {
    return { error: 'The hub does not answer. See that "postrider hub" is running.' };
  }
}

/** Undefined until the first answer. */
export function useView(team: string): View | undefined {
  const [view, setView] = useState<View>();
  useEffect(() => {
    let isCurrent = true;
    async function poll(): Promise<void> {
      if (!isCurrent) return;
      const update = await fetchView(team);
      setView((old) => (isCurrent ? { teams: [], ...old, ...update } : old));
      setTimeout(() => void poll(), document.hidden ? 5 * EVERY_MS : EVERY_MS);
    }
    void poll();
    return () => (isCurrent = false);
  }, [team]);
  return view;
}
