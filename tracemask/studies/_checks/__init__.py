"""What escapes when one guardrail is off?"""
