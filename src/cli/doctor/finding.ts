import { adviceOn } from '../../core/monitoring/advice.js';
import { messageOf } from '../../core/errors.js';

export interface Finding {
  check: string;
  /** A fault stops or endangers mail. */
  level: 'ok' | 'warning' | 'fault';
  text: string;
  fix?: string;
}

export type CheckResult = Omit<Finding, 'check'>;

export const ok = (text: string): CheckResult => ({ level: 'ok', text });
export const warning = (text: string, fix: string): CheckResult => ({ level: 'warning', text, fix });
export const fault = (text: string, fix: string): CheckResult => ({ level: 'fault', text, fix });

export const orElse = (results: CheckResult[], okText: string): CheckResult[] =>
  results.length > 0 ? results : [ok(okText)];

/** A check that throws has found a fault, and stops no other. */
export async function run(
  check: string,
  perform: () => CheckResult | CheckResult[] | Promise<CheckResult | CheckResult[]>,
  fix?: string,
): Promise<Finding[]> {
  try {
    return [await perform()].flat().map((result) => ({ check, ...result }));
  } catch (error) {
    return [{ check, ...fault(messageOf(error), fix ?? adviceOn(error)) }];
  }
}

export const hasFault = (findings: Finding[]): boolean => findings.some(({ level }) => level === 'fault');
