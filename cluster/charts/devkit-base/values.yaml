# KAI's four priority classes, for a cluster where KAI's chart has not brought them.
priorityClasses: false
