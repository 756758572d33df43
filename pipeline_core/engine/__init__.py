"""From a photo to its alignments: propose, measure, judge."""
